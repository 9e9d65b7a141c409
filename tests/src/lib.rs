//! Running pipelines as real processes on real files, for this package's tests and the examples'.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// A temporary folder, and a program that runs in it.
pub struct Sandbox {
    program: PathBuf,
    folder: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

/// A process that is killed when this is dropped.
pub struct Running {
    child: Child,
    logs: tempfile::TempDir,
}

/// How a process ended.
#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

/// Parses JSON Lines.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}

/// The lines of a text, sorted.
pub fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    lines.sort();
    lines
}

/// Waits for a condition, with a limit that only a hang reaches.
#[track_caller]
pub fn eventually<T>(mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(240), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The status and the body of a GET request, sent with this `Host`.
pub fn http_get(address: &str, host: &str, path: &str) -> (u16, String) {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

impl Sandbox {
    /// An empty folder for `program`.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        }
    }

    /// Sets a variable for all later runs.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    /// A path in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes one line per row.
    pub fn write_rows(&self, name: &str, rows: impl IntoIterator<Item = impl ToString>) {
        self.write(name, String::from_iter(rows.into_iter().map(|row| row.to_string() + "\n")));
    }

    /// Unpacks a `.tar.gz` into the folder.
    pub fn unpack(&self, archive: impl AsRef<Path>) {
        let mut tar = Command::new("tar");
        tar.arg("-xzf").arg(archive.as_ref()).current_dir(&self.folder);
        assert!(tar.status().unwrap().success());
    }

    /// Adds to a file.
    pub fn append(&self, name: &str, content: &str) {
        fs::File::options()
            .append(true)
            .create(true)
            .open(self.path(name))
            .unwrap()
            .write_all(content.as_bytes())
            .unwrap();
    }

    /// A file's text; empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// The command for these space-separated arguments, in which `SELF` is the program.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(
            arguments
                .split_whitespace()
                .map(|word| if word == "SELF" { self.program.as_os_str() } else { word.as_ref() }),
        );
        command
            .current_dir(&self.folder)
            .env_remove("RUST_BACKTRACE")
            .env_remove("YT_FLOW_BIN")
            .envs(self.variables.iter().cloned());
        command
    }

    /// Starts the program.
    pub fn start(&self, arguments: &str) -> Running {
        Running::of(&mut self.command(arguments))
    }

    /// Runs the program to its end.
    pub fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).wait()
    }

    /// Runs the program, which must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Ended {
        let ended = self.run(arguments);
        assert_eq!(ended.code, Some(0), "{arguments}: {}", ended.err);
        ended
    }

    /// Runs the program, which must end with `code` and say all of `parts`.
    #[track_caller]
    pub fn fails(&self, arguments: &str, code: i32, parts: &[&str]) -> Ended {
        let ended = self.run(arguments);
        assert_eq!(ended.code, Some(code), "{arguments}: {}", ended.err);
        for part in parts {
            assert!(ended.err.contains(part), "`{part}` is not in: {}", ended.err);
        }
        ended
    }

    /// The `state` command's lines for the data folder `data`, sorted.
    #[track_caller]
    pub fn state(&self, computation: &str, state: &str) -> Vec<Value> {
        json_lines(
            &sorted_lines(&self.ok(&format!("state {computation} {state} --data-dir data")).out)
                .join("\n"),
        )
    }
}

/// Sends a signal, such as `TERM`, to a process.
pub fn signal(process: u32, name: &str) {
    Command::new("sh")
        .args(["-c", &format!("kill -s {name} {process}")])
        .stderr(Stdio::null())
        .status()
        .unwrap();
}

impl Running {
    /// Starts a command, with its output kept in files.
    pub fn of(command: &mut Command) -> Self {
        let logs = tempfile::tempdir().unwrap();
        let log = |name| fs::File::create(logs.path().join(name)).unwrap();
        Self {
            child: command
                .stdin(Stdio::piped())
                .stdout(log("out"))
                .stderr(log("err"))
                .spawn()
                .unwrap(),
            logs,
        }
    }

    /// Its standard error so far.
    pub fn err(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join("err")).unwrap()).into_owned()
    }

    /// Waits for a log line that has `before`, and gives the rest of it.
    pub fn logged(&self, before: &str) -> String {
        eventually(|| Some(self.err().split_once(before)?.1.split_once('\n')?.0.to_owned()))
    }

    /// Writes to its standard input.
    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Signals it, and waits for its end.
    pub fn stop(mut self, name: &str) -> Ended {
        match name {
            "KILL" => self.child.kill().unwrap(),
            _ => signal(self.child.id(), name),
        }
        self.wait()
    }

    /// Closes its input, and waits for its end.
    pub fn wait(mut self) -> Ended {
        self.child.stdin = None;
        let status = eventually(|| self.child.try_wait().unwrap());
        Ended {
            code: status.code(),
            out: String::from_utf8_lossy(&fs::read(self.logs.path().join("out")).unwrap())
                .into_owned(),
            err: self.err(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The Rust in the manual is compiled and run as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/computations.md")]
#[doc = include_str!("../../docs/state.md")]
#[doc = include_str!("../../docs/time.md")]
#[doc = include_str!("../../docs/operators.md")]
#[doc = include_str!("../../docs/tables.md")]
#[doc = include_str!("../../docs/retries.md")]
#[doc = include_str!("../../docs/components.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/monitoring.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/inputs.md")]
#[doc = include_str!("../../docs/own-connectors.md")]
#[doc = include_str!("../../docs/from-java.md")]
struct Manual;
