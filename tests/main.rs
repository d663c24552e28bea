//! Tests that drive the real executable: a file for each topic.

mod support;

mod api;
mod authoring;
mod cluster;
mod config;
mod dashboard;
mod engine;
mod installing;
mod jobs_command;
mod main_job;
mod manual;
mod markdown;
mod mediawiki;
mod notifiers;
mod operating;
mod packages;
mod recovery;
mod reload;
mod resume;
mod sandbox;
mod scheduling;
mod service;
mod set_up;
mod shapes;
mod stages;
mod stop;
mod strain;
mod swap;
mod torture;
mod upgrade;
mod ways;
mod workers;
