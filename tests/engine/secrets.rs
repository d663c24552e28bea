//! A checkpoint belongs to a config's references, not to their values.

use super::*;

on_both_stores!(rotating_a_secret_keeps_the_checkpoint);

async fn rotating_a_secret_keeps_the_checkpoint(store: Store) {
    let config = ONE_STAGE.replace("name =", "password = { file = \"password\" }, name =");
    let deployment = Deployment::new(store, &config);
    deployment.site.write("password", "first-password");
    let host = deployment.start().await;
    let id = checkpointed_job(&deployment, &host).await;

    deployment.site.write("password", "second-password");
    host.logged("config reloaded").await;
    host.resume("work").await;
    let item = &host.succeeded(&id).await["items"][0];
    assert_eq!(item["emitted"][0]["config"]["password"], "second-password");
    assert_eq!(each(&item["attempts"], "outcome"), json!(["suspended", "succeeded"]));
    assert_eq!(host.events("from the top").len(), 1);
}
