//! The real engine in a made-up world, where time is free and every fault can be had.

mod agent;
mod api;
mod backoff;
mod catalog;
mod changes;
mod effects;
mod explain;
mod fleet;
mod former;
mod gates;
mod in_place;
mod isolation;
mod opinions;
mod polls;
mod restarts;
mod scale;
mod scenarios;
mod service_ref;
mod simulation;
mod status;
mod synced;
mod tags;
mod timelines;
mod world;
