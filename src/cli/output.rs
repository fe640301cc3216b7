//! How a command ends: with its output, or with an error.

use std::io::{ErrorKind, Write, stdout};

pub type Error = Box<dyn std::error::Error>;

/// A reader that has had enough, such as `head`, is no error.
pub fn print(text: &[u8]) -> Result<(), Error> {
    match stdout().write_all(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}
