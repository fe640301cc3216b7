//! The values under `rbac`, and the admission policies that go with `rbac.inPlace`.

use crate::{release::*, support::*};

#[test]
fn rights_hold_only_where_they_are_listed_and_the_right_to_patch_is_confined() {
    let (mut app, mut other) = (App::new("rights"), App::new("other-rights"));
    let release = Release::serving([&mut app, &mut other]);
    let (here, there) = ([&app.ns.name], [&other.ns.name]);
    let rbac = json!({"inPlace": here, "restarts": here, "scripts": there, "services": there});
    release.install(&json!({"replicaCount": 1, "rbac": rbac}));

    for (action, is_here) in [
        (&["patch", "pods"][..], true),
        (&["delete", "pods"], true),
        (&["create", "pods", "--subresource=eviction"], true),
        (&["get", "pods", "--subresource=portforward"], true),
        (&["create", "pods", "--subresource=portforward"], true),
        (&["create", "pods", "--subresource=exec"], false),
        (&["watch", "services"], false),
    ] {
        let may = [&app, &other].map(|app| release.may(&app.ns, action));
        assert_eq!(may, [is_here, !is_here], "{action:?}");
    }
    for (app, reason) in [(&app, "ServicesForbidden"), (&other, "ServiceNotFound")] {
        let registration = app.register(&json!({"selector": null, "serviceRef": {"name": "web"}}));
        registration.await_not_ready(reason);
        unregister(app);
    }
    assert_the_controller_may_only_pin_one_image(&release, &app);
    assert_an_author_needs_the_right_to_patch(&app.ns);
}

fn assert_the_controller_may_only_pin_one_image(release: &Release, app: &App) {
    // This image is never pulled, so its imageID is a plain ID.
    let image = tools::variable("PROCONSUL_TEST_NO_SHELL_IMAGE");
    let container = |name| json!({"name": name, "image": image, "command": ["sleep", "86400"]});
    let pod = app.run("web", &json!({"containers": [container("web"), container("log")]}));
    let mut statuses = pod.object().status()["containerStatuses"].take();
    let id = text(&statuses[0]["imageID"]).to_owned();
    let images = |names: &[&str], image: &str| {
        let containers = names.iter().map(|name| json!({"name": name, "image": image}));
        json!({"spec": {"containers": containers.collect::<Vec<_>>()}})
    };
    let pin = images(&["web"], &id);
    let with = |more| merged(pin.clone(), &more);
    let other_id = format!("sha256:{}", "0".repeat(64));

    for (patch, words) in [
        (images(&["web"], "localhost/other:dev"), "may only pin"),
        (images(&["web"], &other_id), "may only pin"),
        (images(&["web"], &id[..12]), "may only pin"),
        (images(&["web", "log"], &id), "may change nothing"),
        (with(json!({"metadata": {"labels": {"app": "other"}}})), "may change nothing"),
        (with(json!({"metadata": {"finalizers": ["example.com/hold"]}})), "may change nothing"),
        (with(json!({"spec": {"activeDeadlineSeconds": 1}})), "may change nothing"),
        (json!({"metadata": {"labels": null}}), "may change nothing"),
    ] {
        let refusal = || release.try_patch(&pod, &patch).err().unwrap_or_default();
        await_that(&format!("{patch} to be refused"), refusal, |it| it.contains(words));
    }
    release.try_patch(&pod, &pin).unwrap();

    let (user, path) = (release.user(), format!("{}/status?dryRun=All", pod.object().path));
    let patch_status =
        |it| api::send_as(Some(&user), http::Method::PATCH, &path, &json!({"status": it}));
    patch_status(json!({"conditions": [{"type": GATE, "status": "True"}]})).unwrap();
    statuses[0]["imageID"] = other_id.into();
    let refusal = patch_status(json!({"containerStatuses": statuses})).unwrap_err();
    assert!(refusal.message.contains("status of a container"), "{refusal:?}");

    // Nobody else is confined.
    pod.label("app", Some("other"));
}

fn assert_an_author_needs_the_right_to_patch(ns: &Namespace) {
    let grant = |group, resource, verb| {
        let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]);
        ns.create(&json!({"kind": "Role", "metadata": {"name": verb}, "rules": rules}));
        ns.create(&json!({
            "kind": "RoleBinding", "metadata": {"name": verb},
            "roleRef": {"kind": "Role", "name": verb}, "subjects": [{"kind": "User", "name": "author"}],
        }));
    };
    let write = |attempts: u16| {
        let policy = manifests::policy("web", &json!({"inPlace": {"attempts": attempts}}));
        ns.dry_run(Some("author"), &policy).map_err(|it| it.message)
    };
    grant("proconsul.dev", "checkrestarts", "create");
    grant("", "pods", "delete");

    eventually("a policy with no restarts in place to be accepted", || write(0));
    let refusal = write(1).unwrap_err();
    assert!(
        refusal.contains("spec.inPlace.attempts above 0 needs the right to patch"),
        "{refusal}"
    );

    grant("", "pods", "patch");
    eventually("a policy with restarts in place to be accepted", || write(1));
}

#[test]
fn the_chart_makes_only_the_rights_that_its_values_ask_for() {
    let rendered = |values| json!(render(&values).unwrap()).to_string();

    // Values that are reused from a release without `rbac` have no such key.
    let defaults = rendered(json!({}));
    assert_eq!(rendered(json!({"rbac": null})), defaults);
    let narrow = rendered(json!({"rbac": {"scripts": false, "restarts": [], "services": false}}));
    for right in ["pods/exec\"", "pods/eviction", "pods/portforward", "[\"services\"]"] {
        assert!(defaults.contains(right) && !narrow.contains(right), "{right}");
    }

    let rbac = json!({"create": false, "inPlace": ["shop"]});
    let own = rendered(json!({"rbac": rbac, "purgeOnUninstall": true}));
    assert!(!own.contains("rbac.authorization.k8s.io"), "{own}");
    assert!(own.contains("by-the-controller") && !defaults.contains("by-the-controller"));

    let unwatched = json!({"namespaces": ["shop"], "rbac": {"inPlace": ["bank"]}});
    assert!(render(&unwatched).unwrap_err().contains("rbac.inPlace names the namespace bank"));
}

#[test]
fn the_limit_on_restarts_reaches_the_controller_even_when_it_is_zero() {
    for (values, limit) in [(json!({}), 60), (json!({"maxRestartsPerMinute": 0}), 0)] {
        let objects = json!(render(&values).unwrap()).to_string();
        assert!(objects.contains(&format!("\"--max-restarts-per-minute={limit}\"")), "{values}");
    }
}
