//! The machine as a whole, from `/proc`.

use std::{
    fs,
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use crate::support::tools;

/// The unit of the CPU times in `/proc`, in seconds.
pub static TICK: LazyLock<f64> =
    LazyLock::new(|| 1.0 / tools::run("getconf", &["CLK_TCK"], "").trim().parse::<f64>().unwrap());

/// The value on a `name: value` line.
fn field(path: &str, name: &str) -> Option<String> {
    let lines = fs::read_to_string(path).unwrap();
    let mut pairs = lines.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
}

/// The value on a `name: N kB` line.
pub fn mebibytes(path: &str, name: &str) -> f64 {
    let value = field(path, name).unwrap_or_else(|| panic!("{path} has no {name}"));
    value.trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

/// A process's user and system time so far, in seconds.
pub fn cpu_of(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() * *TICK
}

/// The anonymous resident memory of all processes that have one of these names, in MiB.
pub fn memory_of(names: &[&str]) -> f64 {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    // A process may end at any moment.
    let statuses = processes.filter_map(|it| fs::read_to_string(it.path().join("status")).ok());
    let kibibytes = |status: String| {
        let value = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        value("Name:").filter(|name| names.contains(name))?;
        value("RssAnon:")?.trim_end_matches(" kB").parse::<f64>().ok()
    };
    statuses.filter_map(kibibytes).sum::<f64>() / 1024.0
}

fn cores() -> usize {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count()
}

pub fn describe() -> String {
    format!(
        "{} cores ({}), {:.0} GiB of memory and Linux {}",
        cores(),
        field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into()),
        mebibytes("/proc/meminfo", "MemTotal") / 1024.0,
        fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim(),
    )
}

/// The clock that the pods read too, in seconds.
pub fn wall_clock() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// The seconds that all cores have spent idle, waiting for a disk, or lent to another guest.
fn unused() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let times: Vec<_> = stat.split_whitespace().take(9).collect();
    [4, 5, 8].iter().map(|&column| times[column].parse::<f64>().unwrap()).sum::<f64>() * *TICK
}

/// Sleeps, and returns how many cores were busy meanwhile, on average.
///
/// It goes by the time that was not used. A tickless kernel keeps that exactly, but only samples
/// busy time, which misjudges short bursts.
pub fn busy_cores(span: Duration) -> f64 {
    let (before, start) = (unused(), Instant::now());
    sleep(span);
    cores() as f64 - (unused() - before) / start.elapsed().as_secs_f64()
}

/// Lets the work that an earlier step left behind die down, and warns if it does not.
pub fn settle() {
    const QUIET: f64 = 0.6;
    if !(0..15).any(|_| busy_cores(Duration::from_secs(1)) < QUIET) {
        eprintln!("warning: the machine stays busy, so the next figure may be off");
    }
}
