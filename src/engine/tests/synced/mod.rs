//! The catalog sync. `kinds` and `annotations` show what each Service gives, and `timelines` what
//! happens to it over time.

mod annotations;
mod kinds;
mod rig;
mod timelines;
