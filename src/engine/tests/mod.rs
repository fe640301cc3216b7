//! The real engine in a made-up world, where time is free and every fault can be had.

mod agent;
mod api;
mod catalog;
mod former;
mod gates;
mod isolation;
mod restarts;
mod scenarios;
mod simulation;
mod tags;
mod timelines;
mod world;
