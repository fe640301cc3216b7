//! Lends out the buffers in which replies are gathered.
//!
//! The allocator returns free memory to the system at once, so a new buffer for each poll would cost a
//! page fault for every 4 kB of its reply.

use std::{
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// The most that the spare buffers hold between them.
const SPARE_BYTES: usize = 2 << 20;
const MOST_SPARE: usize = 32;

pub struct Buffers(Mutex<Vec<Vec<u8>>>);

/// It borrows nothing until its first piece, so a request that is still waiting holds no memory.
pub struct Buffer<'a> {
    bytes: Vec<u8>,
    lender: &'a Buffers,
}

impl Buffers {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn lend(&self) -> Buffer<'_> {
        Buffer { bytes: Vec::new(), lender: self }
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Buffer<'_> {
    pub fn push(&mut self, piece: &[u8]) {
        if self.bytes.capacity() == 0 {
            self.bytes = self.lender.spare().pop().unwrap_or_default();
        }
        self.bytes.extend_from_slice(piece);
    }
}

impl AsRef<[u8]> for Buffer<'_> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let mut spare = self.lender.spare();
        let room = SPARE_BYTES - spare.iter().map(Vec::capacity).sum::<usize>();
        if spare.len() < MOST_SPARE && (1..=room).contains(&self.bytes.capacity()) {
            self.bytes.clear();
            spare.push(mem::take(&mut self.bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled<'a>(buffers: &'a Buffers, bytes: &[u8]) -> Buffer<'a> {
        let mut buffer = buffers.lend();
        buffer.push(bytes);
        buffer
    }

    #[test]
    fn a_buffer_is_used_again_without_what_it_held() {
        let buffers = Buffers::new();
        drop(filled(&buffers, &[1; 1000]));
        let (waiting, second) = (buffers.lend(), filled(&buffers, b"ok"));
        assert_eq!((second.as_ref(), second.bytes.capacity()), (&b"ok"[..], 1000));
        assert_eq!(waiting.bytes.capacity(), 0);
    }

    #[test]
    fn spare_buffers_stay_within_their_limit() {
        let buffers = Buffers::new();
        drop(
            [SPARE_BYTES + 1, SPARE_BYTES / 2, SPARE_BYTES / 2, 10]
                .map(|size| filled(&buffers, &vec![0; size])),
        );
        assert_eq!(
            buffers.spare().iter().map(Vec::capacity).collect::<Vec<_>>(),
            [SPARE_BYTES / 2; 2]
        );

        let buffers = Buffers::new();
        drop([b"{}"; MOST_SPARE + 1].map(|small| filled(&buffers, small)));
        assert_eq!(buffers.spare().len(), MOST_SPARE);
    }
}
