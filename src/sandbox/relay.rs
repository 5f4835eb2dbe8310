//! Passing a job's output on: without credentials, with the proxy's refusals, and watching for what it lacks.

use std::ops::ControlFlow;
use std::path::Path;

use super::job::OnOutput;
use super::limits::{Limits, Resource};
use super::network::Traffic;
use super::registries::Registries;
use super::{Exit, Output};
use crate::{Result, os};

pub struct Relay<'a> {
    on_output: OnOutput<'a>,
    registries: &'a Registries,
    traffic: Traffic,
    refusals_told: usize,
    /// The directory whose disk must not fill up, if any.
    watched_disk: Option<&'a Path>,
    ran_out_of_space: bool,
    limits: Limits,
    /// What the job last said that it lacked.
    lacked: Option<Resource>,
}

impl<'a> Relay<'a> {
    pub fn new(
        on_output: OnOutput<'a>,
        registries: &'a Registries,
        traffic: Traffic,
        watched_disk: Option<&'a Path>,
        limits: Limits,
    ) -> Self {
        Self {
            on_output,
            registries,
            traffic,
            refusals_told: 0,
            watched_disk,
            ran_out_of_space: false,
            limits,
            lacked: None,
        }
    }

    pub fn pass_on(&mut self, output: Output) -> Result<ControlFlow<()>> {
        for refusal in self.traffic.refusals_after(self.refusals_told) {
            self.refusals_told += 1;
            let _ = (self.on_output)(Output::Other(format!("{refusal}\n").as_bytes()))?;
        }
        if let Output::Stdout(lines) | Output::Other(lines) = output {
            self.ran_out_of_space |= self.watched_disk.is_some_and(|dir| os::ran_out_of_space(dir, lines));
        }
        if let Output::Other(lines) = output {
            self.lacked = Resource::lacked_in(&String::from_utf8_lossy(lines)).or(self.lacked);
        }
        match output {
            Output::Stdout(lines) => (self.on_output)(Output::Stdout(&self.registries.redacted(lines))),
            Output::Other(lines) => (self.on_output)(Output::Other(&self.registries.redacted(lines))),
            Output::Unfinished { is_stdout, end } => {
                (self.on_output)(Output::Unfinished { is_stdout, end: &self.registries.redacted(end) })
            }
            Output::Tick => {
                self.check_space()?;
                (self.on_output)(Output::Tick)
            }
        }
    }

    /// Tells of the last refusals. A full disk takes the place of the job's own `result`.
    pub fn finish(mut self, result: Result<Exit>) -> Result<Exit> {
        self.check_space()?;
        let exit = result?;
        if !self.traffic.refusals_after(0).is_empty() {
            let _ = self.pass_on(Output::Tick)?;
        }
        if matches!(exit, Exit::Code(0) | Exit::OverLimit(_)) {
            return Ok(exit);
        }
        if let Some(dir) = self.watched_disk.filter(|_| self.ran_out_of_space) {
            return Err(os::disk_full(dir));
        }
        // A program can reach a limit, give back what it took and fail, all between two of our looks.
        if let Some(limit) = self.lacked.and_then(|it| self.limits.on(it)).filter(|_| exit != Exit::Stopped) {
            let _ = (self.on_output)(Output::Other(limit.may_have_been_reached().as_bytes()))?;
        }
        Ok(exit)
    }

    fn check_space(&self) -> Result<()> {
        self.watched_disk.map_or(Ok(()), os::check_space)
    }
}
