//! Two no-op stages on apalis and Redis, behind axum. `../apalis.js` starts it.

mod adder;
mod front;
mod queue;
mod stages;

use adder::Adder;
use apalis::prelude::BoxDynError;
use queue::Queues;
use tokio::{net::TcpListener, runtime::Builder};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: apalis-peer REDIS-URL THREADS single|bulk";

fn main() -> Result<(), BoxDynError> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [url, threads, adds] = &args[..] else { return Err(USAGE.into()) };
    let adder = match adds.as_str() {
        "single" => Adder::single,
        "bulk" => Adder::bulk,
        _ => return Err(USAGE.into()),
    };
    let runtime = match threads.parse()? {
        0 => return Err(USAGE.into()),
        1 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };

    runtime.block_on(async {
        let queues = Queues::connect(url).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("listening on http://{}", listener.local_addr()?);

        let one = tokio::spawn(stages::one(queues.one.clone(), adder(queues.two.clone())));
        let two = tokio::spawn(stages::two(queues.two.clone()));
        let routes = front::routes(adder(queues.one.clone()), queues);
        let front = tokio::spawn(axum::serve(listener, routes).into_future());
        tokio::select! {
            ended = one => ended??,
            ended = two => ended??,
            ended = front => ended??,
        }
        Err("a stage or the front has stopped".into())
    })
}
