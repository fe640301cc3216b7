//! Two real `PostgreSQL` servers outside the cluster, as plain processes of the test.

use std::{
    fs,
    net::{SocketAddr, TcpListener, UdpSocket},
    os::unix::fs::MetadataExt,
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::support::tools;

/// `PostgreSQL` refuses to run as root. Its programs work only where they were installed, which may be
/// in root's home. So this gives the user `nobody` a private view of that home, with nothing else in it.
const AS_NOBODY: &str = r#"
    chown 65534:65534 .
    cd "$SERVERS"
    mount -t tmpfs -o mode=755 tmpfs "$HOME"
    (umask 022 && mkdir -p "$SERVERS")
    mount --no-canonicalize --bind . "$SERVERS"
    cd "$OLDPWD"
    exec setpriv --reuid 65534 --regid 65534 --clear-groups sh "$@""#;

pub struct Postgres {
    pub addresses: [SocketAddr; 2],
    /// That of the user `app`.
    pub password: String,
    processes: Vec<Child>,
    _folder: TempDir,
}

impl Postgres {
    /// They listen only on the address that this machine has in the network of a node. With kind, that
    /// is the gateway of Docker's network. They may not be ready yet when this returns.
    pub fn start_facing(node: &str) -> Self {
        // Connecting a UDP socket chooses a route, and sends nothing.
        let route = UdpSocket::bind("0.0.0.0:0").unwrap();
        route.connect((node, 9)).unwrap();
        let ip = route.local_addr().unwrap().ip();

        let folder = TempDir::new().unwrap();
        let is_root = fs::metadata(folder.path()).unwrap().uid() == 0;
        let shell = |script: &str| {
            let mut command = Command::new(if is_root { "unshare" } else { "sh" });
            if is_root {
                command.args(["--mount", "sh", "-ec", AS_NOBODY, "sh"]);
            }
            command.args(["-ec", script]).current_dir(folder.path());
            command.env("SERVERS", tools::variable("PROCONSUL_TEST_SERVERS_DIR"));
            command
        };

        let password = format!("{:032x}", fastrand::u128(..));
        let prepare = format!(
            "echo {password} >password
             \"$SERVERS/bin/initdb\" -N -A scram-sha-256 --pwfile password -U app --no-locale db0 >/dev/null
             echo 'host all all all scram-sha-256' >>db0/pg_hba.conf
             cp -Rp db0 db1"
        );
        let prepared = shell(&prepare).output().unwrap();
        assert!(prepared.status.success(), "{}", String::from_utf8_lossy(&prepared.stderr));

        let free = [(); 2].map(|()| TcpListener::bind((ip, 0)).unwrap());
        let addresses = free.map(|listener| listener.local_addr().unwrap());
        let start = |(n, address): (usize, &SocketAddr)| {
            let options = format!("-h {ip} -p {} -k '' -c log_min_messages=fatal", address.port());
            shell(&format!("exec \"$SERVERS/bin/postgres\" -F -D db{n} {options}")).spawn().unwrap()
        };
        let processes = addresses.iter().enumerate().map(start).collect();
        Self { addresses, password, processes, _folder: folder }
    }
}

impl Drop for Postgres {
    /// Unlike a kill, this signal lets a server free its shared memory.
    fn drop(&mut self) {
        for process in &mut self.processes {
            tools::try_run("sh", &["-c", &format!("kill -QUIT {}", process.id())], "").ok();
            process.wait().ok();
        }
    }
}
