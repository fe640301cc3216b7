//! An image registry on one node's loopback address, where containerd needs no TLS.

use crate::support::*;

/// Packs the container's own programs into two images, which differ in the variable `VERSION`, and serves
/// them as static files. Each manifest is a folder's index, since only a suffix can set its media type.
/// `FROM` makes them unique, since a node that has one image from two registries may name the other.
const SERVE: &str = r#"
set -e
mkdir -p /tmp/www/v2/web/blobs /tmp/www/v2/web/manifests
cd /tmp/www/v2/web
type=application/vnd.oci.image
digest() { echo "sha256:$(sha256sum <$1 | cut -d' ' -f1)"; }
blob() { cp $1 blobs/$(digest $1); echo "{\"mediaType\": \"$type.$2\", \"digest\": \"$(digest $1)\", \"size\": $(wc -c <$1)}"; }
tar -cf /tmp/layer $(ls -d /bin /lib /lib64 /usr 2>/dev/null) 2>/dev/null
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
for version in 1 2; do
  echo "{\"architecture\": \"$arch\", \"os\": \"linux\", \"config\": {\"Env\": [\"PATH=/bin\", \"VERSION=$version\", \"FROM=$ADDRESS\"]},
    \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"$(digest /tmp/layer)\"]}}" >/tmp/config
  mkdir manifests/$version
  echo "{\"schemaVersion\": 2, \"mediaType\": \"$type.manifest.v1+json\",
    \"config\": $(blob /tmp/config config.v1+json), \"layers\": [$(blob /tmp/layer layer.v1.tar)]}" >manifests/$version/index.oci
  ln -s $version manifests/$(digest manifests/$version/index.oci)
done
ln -s 1 manifests/stable
printf 'I:index.oci\n.oci:%s\n' $type.manifest.v1+json >/tmp/httpd.conf
httpd -p $ADDRESS -h /tmp/www -c /tmp/httpd.conf
touch /tmp/serving
"#;

pub struct ImageRegistry {
    pub pod: Pod,
    /// Its tag `stable` starts at version 1. Only pods on the registry's node can pull from it.
    pub repository: String,
}

impl ImageRegistry {
    pub fn start(ns: &Namespace) -> Self {
        // Below the ports that the kernel and Services hand out.
        let address = format!("127.0.0.1:{}", fastrand::u16(22_000..30_000));
        let script = format!("ADDRESS={address}{SERVE}{}", manifests::IDLE);
        let containers = [manifests::container("registry", &script)];
        let spec = json!({"hostNetwork": true, "containers": containers});
        let pod = ns.run("registry", &json!({"spec": spec}));
        pod.await_file("/tmp/serving");
        Self { pod, repository: format!("{address}/web") }
    }

    pub fn move_tag_to_version_2(&self) {
        self.pod.sh("ln -sfn 2 /tmp/www/v2/web/manifests/stable");
    }
}
