//! Separates the helper shell's messages from the command's output. The two share one pipe.

use super::output::Output;

/// With its line's end. Whatever is longer is not the helper's.
const LONGEST_WORD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Forking,
    /// With the PID of the process that starts the commands.
    Ready(u32),
    Heard,
    CannotFork,
    Stopping,
    /// The command has ended, and its exit code follows.
    Ended,
    /// `is_clear` if the helper has looked for processes that its commands left, and found none.
    Exited {
        code: i32,
        is_clear: bool,
    },
    Garbled,
}

pub struct Words {
    marker: String,
    /// What has come, and may be the start of a marker or of its word.
    unread: Vec<u8>,
}

impl Words {
    pub fn new(marker: String) -> Self {
        Self { marker, unread: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// Moves all that precedes the next word to `output`. A marker may start in mid-line, and may
    /// be split between reads.
    pub fn next(&mut self, output: &mut Output) -> Option<Word> {
        let (marker, unread) = (self.marker.as_bytes(), &mut self.unread);
        let found = memchr::memmem::find(unread, marker);
        let plain = found.unwrap_or_else(|| {
            let begun = (1..marker.len()).rev().find(|&n| unread.ends_with(&marker[..n]));
            unread.len() - begun.unwrap_or(0)
        });
        output.push(&unread[..plain]);
        // Not in place, or a held shell would keep the room that its longest output took.
        *unread = unread.split_off(plain);
        let rest = &unread[found.map(|_| marker.len())?..];
        let (word, length) = match rest.iter().take(LONGEST_WORD).position(|&byte| byte == b'\n') {
            Some(end) => (parse(&rest[..end]), end + 1),
            None if rest.len() >= LONGEST_WORD => (Word::Garbled, 0),
            None => return None,
        };
        unread.drain(..marker.len() + length);
        Some(word)
    }
}

fn parse(word: &[u8]) -> Word {
    let word = str::from_utf8(word).unwrap_or_default();
    match word.split_once(' ').unwrap_or((word, "")) {
        ("forking", "") => Word::Forking,
        ("ready", pid) => pid.parse().map_or(Word::Garbled, Word::Ready),
        ("heard", "") => Word::Heard,
        ("cannot-fork", "") => Word::CannotFork,
        ("ended", "") => Word::Ended,
        ("stopping", "") => Word::Stopping,
        (code, rest @ ("" | "clear")) => code
            .parse()
            .map_or(Word::Garbled, |code| Word::Exited { code, is_clear: !rest.is_empty() }),
        _ => Word::Garbled,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::fixtures::seeded;

    const MARKER: &str = "proconsul-1:";

    /// The words in these bytes, and the output around them.
    fn read(bytes: &[u8], chunk: usize) -> (Vec<Word>, String) {
        let (mut words, mut output, mut heard) =
            (Words::new(MARKER.into()), Output::default(), vec![]);
        for chunk in bytes.chunks(chunk) {
            words.push(chunk);
            heard.extend(std::iter::from_fn(|| words.next(&mut output)));
            assert!(words.unread.len() < MARKER.len() + LONGEST_WORD);
        }
        (heard, output.exited(0).output.to_string())
    }

    #[test]
    fn a_word_is_found_in_mid_line_and_one_without_end_is_not_waited_for() {
        let bytes = format!("out{MARKER}0\nmore{MARKER}{}", "9".repeat(99));
        assert_eq!(
            read(bytes.as_bytes(), 1).0,
            [Word::Exited { code: 0, is_clear: false }, Word::Garbled]
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_stream_is_read_alike_however_it_is_split_and_little_of_it_is_kept(
            bytes in prop::string::bytes_regex("(proconsul-1:|procon|heard| clear|-?[0-9]{1,20}|\n|(?s-u:.){0,40}){0,30}").unwrap(),
            chunk in 1..50_usize,
        ) {
            prop_assert_eq!(read(&bytes, chunk), read(&bytes, usize::MAX));
        }
    }
}
