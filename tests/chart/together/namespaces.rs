//! A release that is limited to some namespaces.

use crate::{release::*, support::*};

#[test]
fn it_has_rights_and_acts_only_in_its_namespaces_which_can_still_be_deleted() {
    let (mut watched, other) = (App::new("watched"), App::new("unwatched"));
    let mut survivor = App::new("survivor");
    let release = Release::serving([&mut watched, &mut survivor]);
    release.install(&json!({"replicaCount": 1}));
    other.run("web", &json!({}));
    let ignored = other.register(&json!({}));

    assert_does_the_whole_job(&watched);

    other.await_exactly(&[]);
    assert_eq!(ignored.get()["metadata"]["finalizers"], Value::Null);
    let may = |app: &App, action: &[&str]| release.may(&app.ns, action);
    for action in
        [&["list", "pods"][..], &["delete", "pods"], &["create", "pods", "--subresource=exec"]]
    {
        assert!(may(&watched, action) && !may(&other, action), "{action:?}");
    }
    assert!(!may(&watched, &["get", "secrets"]));

    watched.ns.delete();
    watched.await_exactly(&[]);

    // The namespace took the right to list its pods with it, which a new replica must get past.
    release.scale(0);
    release.scale(1);
    let pod = survivor.run("web", &json!({}));
    survivor.register(&json!({}));
    survivor.await_exactly(&[pod]);
    unregister(&survivor);
}
