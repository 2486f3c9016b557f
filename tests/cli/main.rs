//! The commands that need no broker, run as a user runs them.

mod advice;
mod audit;
mod demo;
mod desk;
mod diff;
mod evaluate;
mod export;
mod formats;
mod generate;
mod init;
mod leaks;
mod options;
mod perturb;
mod policy;
mod predict;
mod produce;
mod report;
mod synthesize;
