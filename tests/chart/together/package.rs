//! The files that the release workflow publishes.

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn package(arguments: &[&str]) -> Result<String, String> {
    tools::try_run(tools::repository("hack/package").to_str().unwrap(), arguments, "")
}

#[test]
fn a_tag_must_be_the_version_of_the_crate_and_the_chart() {
    assert_eq!(package(&["version", &format!("v{VERSION}")]).unwrap().trim(), VERSION);
    assert!(package(&["version", "v0.0.0"]).unwrap_err().contains(&format!("Tag v{VERSION}")));
}

#[test]
fn the_packaged_chart_runs_the_image_of_whoever_released_it() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, image) = (folder.path().to_str().unwrap(), "registry.example.com/team/proconsul");

    package(&["chart", folder, image]).unwrap();

    let chart = format!("{folder}/proconsul-{VERSION}.tgz");
    let objects = tools::run("helm", &["template", &chart, "--kube-version=1.34.0"], "");
    assert!(objects.contains(&format!("image: \"{image}:{VERSION}\"")), "{objects}");
    let tagged = package(&["chart", folder, &format!("{image}:latest")]).unwrap_err();
    assert!(tagged.contains("with no tag"), "{tagged}");
}

#[test]
fn an_archive_has_the_binary_under_both_its_names() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    // Any program will do, and the real one is slow to compress.
    package(&["binary", path, "linux-amd64", "hack/package"]).unwrap();

    let archive = format!("{path}/proconsul-{VERSION}-linux-amd64.tar.gz");
    tools::run("tar", &["-C", path, "-xzf", &archive], "");
    let packed = std::fs::read(tools::repository("hack/package")).unwrap();
    for name in ["proconsul", "kubectl-proconsul"] {
        assert_eq!(std::fs::read(folder.path().join(name)).unwrap(), packed, "{name}");
    }
}
