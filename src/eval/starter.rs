//! The suite that is compiled in, from `demo/suite`.

use std::fs;

use tempfile::TempDir;

use crate::Result;

pub const NAME: &str = "starter";

macro_rules! embedded {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../../demo/suite/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "csv-column/answers/bad-drops-quotes/column.sh",
    "csv-column/answers/good/column.sh",
    "csv-column/base/column.sh",
    "csv-column/base/supervisor.toml",
    "csv-column/base/test.sh",
    "csv-column/hidden/hidden.sh",
    "csv-column/task.md",
    "csv-column/task.toml",
    "durations/answers/bad-octal/seconds.sh",
    "durations/answers/good/seconds.sh",
    "durations/base/seconds.sh",
    "durations/base/supervisor.toml",
    "durations/base/test.sh",
    "durations/hidden/hidden.sh",
    "durations/task.md",
    "durations/task.toml",
    "plan-one-fix/answers/bad-split.toml",
    "plan-one-fix/answers/bad-untested.toml",
    "plan-one-fix/answers/good.toml",
    "plan-one-fix/base/greet.sh",
    "plan-one-fix/base/supervisor.toml",
    "plan-one-fix/base/test.sh",
    "plan-one-fix/task.md",
    "plan-one-fix/task.toml",
    "plan-three-parts/answers/bad-overreach.toml",
    "plan-three-parts/answers/bad-serial.toml",
    "plan-three-parts/answers/bad-unordered.toml",
    "plan-three-parts/answers/good.toml",
    "plan-three-parts/base/bin/backup.sh",
    "plan-three-parts/base/bin/invoice.sh",
    "plan-three-parts/base/lib/money.sh",
    "plan-three-parts/base/rates.txt",
    "plan-three-parts/base/supervisor.toml",
    "plan-three-parts/task.md",
    "plan-three-parts/task.toml",
    "versions/answers/bad-only-minor/latest.sh",
    "versions/answers/bad-replaces-tests/hidden.sh",
    "versions/answers/good/latest.sh",
    "versions/base/README.md",
    "versions/base/latest.sh",
    "versions/base/supervisor.toml",
    "versions/base/test.sh",
    "versions/hidden/hidden.sh",
    "versions/task.md",
    "versions/task.toml",
];

pub fn unpack() -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    for (name, content) in FILES {
        let path = dir.path().join(name);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content))?;
    }
    Ok(dir)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_file_is_left_out() {
        let entries = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/demo/suite")).into_iter();
        assert_eq!(entries.flatten().filter(|entry| entry.file_type().is_file()).count(), super::FILES.len());
    }
}
