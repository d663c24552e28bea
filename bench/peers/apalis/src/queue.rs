//! The two queues in Redis.

use apalis_redis::{Client, Config, ConnectionManager, IntoConnectionInfo, RedisStorage};
use redis::{RedisResult, aio::ConnectionManagerConfig, io::tcp::TcpSettings};

/// The jobs in one fetch. The default of 10 costs Redis half as much again, and more gains nothing.
const BATCH: usize = 500;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Job {
    user: String,
    email: String,
}

pub type Queue = RedisStorage<Job>;

#[derive(Clone)]
pub struct Queues {
    pub one: Queue,
    pub two: Queue,
    redis: ConnectionManager,
}

impl Queues {
    /// Both share one connection, which pipelines their commands: many share a write and an fsync.
    pub async fn connect(url: &str) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
        // By default a slow fsync of half a second would end the workers.
        let patient = ConnectionManagerConfig::new().set_response_timeout(None);
        let redis = client.get_connection_manager_with_config(patient).await?;

        let queue = |name| {
            // `persist_results` stays on, since a job is otherwise never acknowledged.
            let config = Config::default().batch_size(BATCH).lock_tasks(false).emit_events(false);
            RedisStorage::new(redis.clone()).with_config(config.queue(name))
        };
        Ok(Self { one: queue("one"), two: queue("two"), redis })
    }

    /// The jobs that are stored, and are neither done nor dead, at one instant.
    pub async fn unfinished(mut self) -> RedisResult<u64> {
        let mut counts = redis::pipe();
        for config in [self.one.get_config(), self.two.get_config()] {
            counts.hlen(config.job_data_hash());
            counts.scard(config.done_jobs_set()).scard(config.dead_jobs_set());
        }
        let counts: Vec<u64> = counts.atomic().query_async(&mut self.redis).await?;
        Ok(counts.chunks(3).map(|queue| queue[0] - queue[1] - queue[2]).sum())
    }
}
