//! `drainline check`

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::Result;

use crate::config::{self, Graph};
use crate::pipeline::Setup;
use crate::plugin::{Library, Runtime};

pub async fn run(path: &Path) -> Result<()> {
    let config = config::load(path)?;
    crate::store::check(&config)?;
    // With no cache and no last good copies, this judges the files as they are and writes nothing.
    let plugins = Library::new(Runtime::new(None, 1)?, config.plugins_dir.clone(), None);
    let config = Setup::prepare(config, &plugins).await?.config;

    let mut out = stdout().lock();
    for (name, pipeline) in &config.pipelines {
        writeln!(out, "POST /api/{name} starts at {}", pipeline.start)?;
    }
    let graph = Graph::new(&config.stages);
    for name in graph.order() {
        let stage = &config.stages[name];
        let digest = plugins.require(&stage.plugin).await?.digest.clone();
        let started = config.pipelines.values().any(|pipeline| pipeline.start == name);
        let unused =
            if started || graph.feeders(name).next().is_some() { "" } else { "; nothing feeds it" };
        writeln!(out, "stage {name} runs {} ({digest:.19}){unused}", stage.plugin)?;
    }
    writeln!(out, "{} is valid", path.display())?;
    writeln!(
        out,
        "not checked: each stage's `config`, which only its plugin can judge; \
         `drainline plugin run` tries it on an item"
    )?;
    Ok(())
}
