//! Where the static token and the TLS files of one Consul cluster come from.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

use super::tls::TlsFiles;

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub token: TokenSource,
    pub tls: TlsFiles,
}

#[derive(Clone, Debug, Default)]
pub enum TokenSource {
    #[default]
    Anonymous,
    Value(SecretString),
    File(PathBuf),
}

impl TokenSource {
    pub(super) fn read(&self) -> Result<Option<SecretString>, String> {
        let (text, source) = match self {
            Self::Anonymous => return Ok(None),
            Self::Value(value) => (value.clone(), "CONSUL_HTTP_TOKEN".to_owned()),
            Self::File(path) => {
                let source = format!("the token file {}", path.display());
                let text = std::fs::read_to_string(path)
                    .map_err(|e| format!("cannot read {source}: {e}"))?;
                (text.into(), source)
            }
        };
        let token = text.expose_secret().trim_start_matches('\u{feff}').trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{source} must hold one token, the SecretID, and nothing else"));
        }
        Ok(Some(token.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_read_as_editors_save_it_and_never_echoed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            TokenSource::File(file.path().into())
                .read()
                .map(|t| t.unwrap().expose_secret().to_owned())
        };
        for text in ["s3cret", "s3cret\n", " s3cret \r\n\r\n", "\u{feff}s3cret"] {
            assert_eq!(read(text).unwrap(), "s3cret");
        }
        for text in ["", "\n", "SecretID: s3cret", "s3cret\ns3cret"] {
            let error = read(text).unwrap_err();
            assert!(error.contains("must hold one token") && !error.contains("s3cret"), "{error}");
        }
    }
}
