//! The host's hardware and settings that often explain slow storage.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use blkkin_link::Facts;

/// Keeps a report within its frame on a host with very many devices.
const MAX_FACTS: usize = 1500;

pub fn line(path: impl AsRef<Path>) -> Option<String> {
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned();
    (!text.is_empty()).then_some(text)
}

/// What follows `label` on the first line that starts with it.
fn labelled(path: PathBuf, label: &str) -> Option<String> {
    let text = line(path)?;
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(value.trim_start_matches([' ', '\t', ':']).to_owned())
}

fn entries(folder: PathBuf) -> impl Iterator<Item = (String, PathBuf)> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    listing.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// `services` are the recording processes, by id and name.
pub fn gather(services: &[(u32, String)]) -> Facts {
    below(Path::new("/"), services)
}

fn below(root: &Path, services: &[(u32, String)]) -> Facts {
    let mut facts = Facts::new();
    let mut add = |key: &str, value: Option<String>| {
        if facts.len() < MAX_FACTS {
            facts.extend(value.map(|value| (key.to_owned(), value)));
        }
    };
    let (proc, sys) = (root.join("proc"), root.join("sys"));
    add("kernel", line(proc.join("sys/kernel/osrelease")));
    add("memory", labelled(proc.join("meminfo"), "MemTotal"));
    let clocks = sys.join("devices/system/clocksource/clocksource0");
    add("clocksource", line(clocks.join("current_clocksource")));

    let cpus: Vec<_> = entries(sys.join("devices/system/cpu"))
        .filter(|(name, _)| name.strip_prefix("cpu").is_some_and(|n| n.parse::<u32>().is_ok()))
        .collect();
    let of_cpus = |file: &'static str| cpus.iter().filter_map(move |(_, cpu)| line(cpu.join(file)));
    let governors: BTreeSet<_> = of_cpus("cpufreq/scaling_governor").collect();
    let throttles = of_cpus("thermal_throttle/core_throttle_count").flat_map(|n| n.parse::<u64>());
    add("cpu.model", labelled(proc.join("cpuinfo"), "model name"));
    add("cpu.count", Some(cpus.len().to_string()));
    add("cpu.governor", governors.into_iter().reduce(|all, next| all + "," + &next));
    add("cpu.thermal_throttles", throttles.reduce(u64::saturating_add).map(|n| n.to_string()));

    for (pid, service) in services {
        let process = proc.join(pid.to_string());
        let limits = labelled(process.join("limits"), "Max open files");
        let soft = limits.and_then(|both| both.split_whitespace().next().map(Into::into));
        add(&format!("process.{service}.max_open_files"), soft);
        let group = labelled(process.join("cgroup"), "0::/").unwrap_or_default();
        let usage = sys.join("fs/cgroup").join(group).join("cpu.stat");
        add(&format!("process.{service}.throttled_us"), labelled(usage, "throttled_usec"));
    }
    // Only real disks have a device.
    for (name, disk) in entries(sys.join("block")).filter(|(_, disk)| disk.join("device").exists())
    {
        add(&format!("disk.{name}.model"), line(disk.join("device/model")));
        for setting in ["write_cache", "rotational", "scheduler"] {
            add(&format!("disk.{name}.{setting}"), line(disk.join("queue").join(setting)));
        }
    }
    for (name, link) in entries(sys.join("class/net")) {
        let is_guests = link.join("tun_flags").exists();
        if name != "lo" && !is_guests {
            add(&format!("net.{name}.mtu"), line(link.join("mtu")));
            let speed = line(link.join("speed")).filter(|speed| speed != "-1");
            add(&format!("net.{name}.mbit_per_s"), speed);
        }
    }
    facts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_come_from_proc_and_sys() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("proc/7/limits", "Max cpu time  unlimited\nMax open files    1024    524288    files"),
            ("proc/7/cgroup", "0::/osd.service"),
            ("sys/fs/cgroup/osd.service/cpu.stat", "usage_usec 5\nthrottled_usec 300"),
            ("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "powersave"),
            ("sys/devices/system/cpu/cpu0/thermal_throttle/core_throttle_count", "2"),
            ("sys/devices/system/cpu/cpu1/cpufreq/scaling_governor", "performance"),
            ("sys/devices/system/cpu/cpu1/thermal_throttle/core_throttle_count", "3"),
            ("sys/devices/system/cpu/cpufreq/boost", "1"),
            ("sys/block/sda/device/model", "ST4000   \n"),
            ("sys/block/sda/queue/write_cache", "write back"),
            ("sys/block/loop0/queue/write_cache", "write back"),
            ("sys/class/net/eth0/mtu", "9000"),
            ("sys/class/net/vnet3/mtu", "1500"),
            ("sys/class/net/vnet3/tun_flags", "0x5002"),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        let expected = [
            ("cpu.count", "2"),
            ("cpu.governor", "performance,powersave"),
            ("cpu.thermal_throttles", "5"),
            ("disk.sda.model", "ST4000"),
            ("disk.sda.write_cache", "write back"),
            ("net.eth0.mtu", "9000"),
            ("process.osd.1.max_open_files", "1024"),
            ("process.osd.1.throttled_us", "300"),
        ];
        let expected = Facts::from(expected.map(|(key, value)| (key.into(), value.into())));
        assert_eq!(below(root.path(), &[(7, "osd.1".into())]), expected);
    }
}
