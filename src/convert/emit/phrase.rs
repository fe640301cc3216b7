//! Builds the text of a field that takes `${…}`. Literal text is kept apart from the keys that the
//! controller fills in, so that it can be escaped.

/// Text with holes that the controller fills for each pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Phrase(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Literal(String),
    Key(String),
}

impl Phrase {
    pub fn literal(text: impl Into<String>) -> Self {
        Self(vec![Piece::Literal(text.into())])
    }

    pub fn key(key: impl Into<String>) -> Self {
        Self(vec![Piece::Key(key.into())])
    }

    pub fn then(mut self, more: Self) -> Self {
        for piece in more.0 {
            match (self.0.last_mut(), piece) {
                (Some(Piece::Literal(text)), Piece::Literal(more)) => *text += &more,
                (_, Piece::Literal(text)) if text.is_empty() => {}
                (_, piece) => self.0.push(piece),
            }
        }
        self
    }

    /// The text, if it is the same for every pod.
    pub fn constant(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|it| if let Piece::Key(key) = it { Some(key.as_str()) } else { None })
    }

    /// Fills the holes whose values are already known.
    pub fn fill(self, known: impl Fn(&str) -> Option<String>) -> Self {
        let filled = self.0.into_iter().map(|piece| match piece {
            Piece::Key(key) => known(&key).map_or(Piece::Key(key), Piece::Literal),
            literal @ Piece::Literal(_) => literal,
        });
        Self::default().then(Self(filled.collect()))
    }

    /// The text around the holes, with a space for each.
    pub fn literals(&self) -> String {
        self.0.iter().map(|it| if let Piece::Literal(text) = it { text } else { " " }).collect()
    }

    /// Changes the text around the holes.
    pub fn map_literals(&self, change: impl Fn(&str) -> String) -> Self {
        let changed = self.0.iter().map(|piece| match piece {
            Piece::Literal(text) => Piece::Literal(change(text)),
            key @ Piece::Key(_) => key.clone(),
        });
        Self(changed.collect())
    }

    /// The text for a field that takes `${…}`.
    pub fn render(&self) -> String {
        self.0.iter().fold(String::new(), |mut text, piece| match piece {
            Piece::Literal(literal) => text + &literal.replace("${", "$${"),
            Piece::Key(key) => {
                // A `$` would escape the key after it. It is given as the default of a port
                // that cannot exist.
                let dollars = text.split_off(text.trim_end_matches('$').len());
                if !dollars.is_empty() {
                    text = text + "${port.-:-" + &dollars + "}";
                }
                text + "${" + key + "}"
            }
        })
    }
}
