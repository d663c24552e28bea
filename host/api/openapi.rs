//! `/openapi.json`: the routes' own descriptions, completed with what they all share.

use axum::Json;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::problem::{self, Problem};
use super::{App, auth};

#[derive(OpenApi)]
#[openapi(components(schemas(Problem)))]
struct Shared;

pub fn describe(routes: utoipa::openapi::OpenApi) -> serde_json::Result<Value> {
    let mut document = serde_json::to_value(Shared::openapi().merge_from(routes))?;
    document["info"] = json!({
        "title": "Drainline",
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "version": env!("CARGO_PKG_VERSION"),
    });
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer" } });
    for (path, methods) in fields(&mut document["paths"]) {
        for (method, operation) in fields(methods) {
            complete(method, path, operation);
        }
    }
    Ok(document)
}

fn complete(method: &str, path: &str, operation: &mut Value) {
    if path.starts_with("/api/") {
        operation["security"] = json!([{ "token": [] }]);
        operation["responses"]["401"] = json!({ "description": "The token is missing or wrong" });
        let action = method.to_uppercase().parse().ok().and_then(|it| auth::action(&it, path));
        let needs =
            action.map_or("only api_token may do this".into(), |it| format!("it lacks \"{it}\""));
        operation["responses"]["403"] =
            json!({ "description": format!("The token is one of [tokens], and {needs}") });
        operation["responses"]["503"] = json!({ "description": "The host is stopping, cannot use its store, or has no memory to spare for this request" });
    }
    let errors = fields(&mut operation["responses"]).filter(|(status, _)| status.as_str() >= "400");
    for (status, response) in errors {
        response["content"][problem::MEDIA_TYPE] =
            json!({ "schema": { "$ref": "#/components/schemas/Problem" } });
        if status == "429" || status == "503" {
            response["headers"]["Retry-After"] =
                json!({ "description": "Seconds to wait", "schema": { "type": "integer" } });
        }
    }
}

fn fields(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

pub async fn document(app: App) -> Json<Value> {
    let mut document = app.description.clone();
    if app.status.config().public_url.is_some() {
        document["servers"] = json!([{ "url": app.status.base_url() }]);
    }
    Json(document)
}
