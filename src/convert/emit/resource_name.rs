//! Names a service's registration, and labels its pods, from its own job alone. Many jobs may offer
//! one service, and each needs a resource that the others do not replace.

use ring::digest::{SHA256, digest};

use super::names::{MAX_LENGTH, Style, cut, words};

/// The service's name if that has the job's name in it, or else `JOB-GROUP-SERVICE`.
pub fn of_service(job: &str, group: &str, service: &str) -> String {
    let name = Style::Object.mend(service);
    if job.is_ascii() && format!("-{name}-").contains(&format!("-{}-", words(job))) {
        return name;
    }
    let whole = format!("{job}/{group}/{service}");
    let name = words(&whole);
    if job.is_ascii() && name.len() <= MAX_LENGTH {
        return name;
    }
    with_hash(&name, &whole)
}

/// The value of the label that selects a job's pods.
pub fn label_of_job(job: &str) -> String {
    let label = Style::Object.mend(job);
    if job.is_ascii() && words(job).len() <= MAX_LENGTH { label } else { with_hash(&label, job) }
}

/// What was cut off or dropped from `whole` may be all that tells two jobs apart.
fn with_hash(name: &str, whole: &str) -> String {
    let hash = digest(&SHA256, whole.as_bytes());
    let hash = hash.as_ref().iter().take(4).fold(0, |sum, &byte| sum << 8 | u32::from(byte));
    let suffix = format!("-{hash:08x}");
    Style::Object.mend(&[cut(name, MAX_LENGTH - suffix.len()), &suffix].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_kept_only_if_it_has_the_whole_name_of_the_job() {
        for (job, service, name) in [
            ("api", "api", "api"),
            ("Shop_API", "shop-api-admin", "shop-api-admin"),
            ("api", "v2.api", "v2-api"),
            ("api", "apiary", "api-g-apiary"),
            ("worker-a", "worker", "worker-a-g-worker"),
        ] {
            assert_eq!(of_service(job, "g", service), name);
        }
    }

    #[test]
    fn jobs_that_differ_in_what_a_name_cannot_hold_get_different_names() {
        let long = "a".repeat(70);
        for jobs in [[format!("{long}-1"), format!("{long}-2")], ["東-a".into(), "西-a".into()]] {
            let [first, second] = jobs.map(|job| of_service(&job, "g", "a"));
            assert_ne!(first, second);
            assert_eq!(Style::Object.mend(&first), first);
        }
    }
}
