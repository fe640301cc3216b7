//! Finds another name for the image that a container runs, which no moved tag can affect.
//!
//! The chart's admission policy accepts just the names that are made here.

/// Goes before a digest that has no tag, only to make the text differ. Runtimes ignore such a tag.
const FILLER_TAG: &str = "restarted";

/// `repository[:tag][@digest]`.
struct Reference<'a> {
    repository: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Self {
        let (name, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        // A colon before a slash starts a registry's port.
        match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((repository, tag)) => Self { repository, tag: Some(tag), digest },
            None => Self { repository: name, tag: None, digest },
        }
    }

    /// The repository without the parts that may be left out for Docker Hub.
    fn short_repository(&self) -> &'a str {
        let mut hosts = ["docker.io/", "index.docker.io/"].into_iter();
        let path = hosts.find_map(|host| self.repository.strip_prefix(host));
        let path = path.unwrap_or(self.repository);
        path.strip_prefix("library/").filter(|name| !name.contains('/')).unwrap_or(path)
    }
}

/// A text that differs from `present`, and is pinned to the status's `image_id`.
pub fn another_name(present: &str, image_id: &str, always_pulls: bool) -> Result<String, String> {
    let image_id = image_id.strip_prefix("docker-pullable://").unwrap_or(image_id);
    if is_digest(image_id) {
        return name_by_id(present, image_id, always_pulls);
    }
    let (named, running) = (Reference::parse(present), Reference::parse(image_id));
    let Some(digest) = running.digest.filter(|digest| is_digest(digest)) else {
        return Err(format!(
            "its status gives no digest (imageID is {image_id:?}). Pull its image from a registry, \
             or set inPlace.attempts to 0"
        ));
    };
    let repository = named.repository;
    // The container's own repository may not have that digest, and then it would never start again.
    if named.short_repository() != running.short_repository() && named.digest != Some(digest) {
        return Err(format!(
            "the node knows its image as {image_id}, which is not in the repository {repository}. \
             Pull the image from a registry under one full name only, or set inPlace.attempts to 0"
        ));
    }
    Ok(match (named.tag, named.digest) {
        (Some(tag), None) => format!("{repository}:{tag}@{digest}"),
        (None, Some(_)) => format!("{repository}:{FILLER_TAG}@{digest}"),
        _ => format!("{repository}@{digest}"),
    })
}

/// For an image that was loaded into the node, and has only an ID. containerd also finds an image by
/// the start of its ID, which gives it a second name.
fn name_by_id(present: &str, id: &str, always_pulls: bool) -> Result<String, String> {
    if always_pulls {
        return Err("its image was never pulled, so no registry has its ID. Set its \
                    imagePullPolicy to IfNotPresent"
            .into());
    }
    Ok(if present == id { &id[..id.len() - 1] } else { id }.into())
}

/// Whether two texts are the same name, once defaults are filled in.
pub fn is_same_name(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(Reference::parse);
    one.short_repository() == other.short_repository()
        && one.digest == other.digest
        && (one.digest.is_some() || one.tag.unwrap_or("latest") == other.tag.unwrap_or("latest"))
}

fn is_digest(text: &str) -> bool {
    let is_hash = |hex: &str| hex.len() == 64 && hex.bytes().all(|it| it.is_ascii_hexdigit());
    text.strip_prefix("sha256:").is_some_and(is_hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills in a digest for each `#`.
    fn full(text: &str) -> String {
        text.replace('#', &format!("sha256:{}", "ab".repeat(32)))
    }

    fn next(present: &str, image_id: &str) -> Result<String, String> {
        another_name(&full(present), &full(image_id), false)
    }

    #[test]
    fn a_pulled_image_keeps_its_repository_and_is_always_pinned() {
        for (present, image_id, expected) in [
            ("redis", "docker.io/library/redis@#", "redis@#"),
            ("redis:7", "docker.io/library/redis@#", "redis:7@#"),
            ("redis:7@#", "docker.io/library/redis@#", "redis@#"),
            ("redis@#", "docker.io/library/redis@#", "redis:restarted@#"),
            ("redis:restarted@#", "docker.io/library/redis@#", "redis@#"),
            ("shop/web:1", "docker-pullable://shop/web@#", "shop/web:1@#"),
            ("host:5000/web", "host:5000/web@#", "host:5000/web@#"),
            ("host:5000/web:1", "host:5000/web@#", "host:5000/web:1@#"),
            ("web:1@sha256:index", "docker.io/library/web@#", "web@#"),
            ("web:1@#", "mirror.example/web@#", "web@#"),
        ] {
            assert_eq!(next(present, image_id), Ok(full(expected)), "{present}");
        }
    }

    #[test]
    fn a_loaded_image_alternates_between_its_id_and_the_start_of_it() {
        let id = full("#");
        assert_eq!(next("localhost/web:dev", "#").unwrap(), id);
        assert_eq!(next("#", "#").unwrap(), id[..70]);
        assert_eq!(next(&id[..70], "#").unwrap(), id);
        assert!(another_name("web", &id, true).unwrap_err().contains("imagePullPolicy"));
    }

    #[test]
    fn an_image_with_no_digest_in_its_own_repository_is_refused() {
        for (image_id, words) in [
            ("", "no digest"),
            ("sha256:abc", "no digest"),
            ("docker://#", "no digest"),
            ("docker.io/library/web:1", "no digest"),
            ("mirror.example/web@#", "not in the repository web"),
        ] {
            assert!(next("web:1", image_id).unwrap_err().contains(words), "{image_id}");
        }
    }
}
