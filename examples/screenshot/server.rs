//! An MCP server with one tool, for the model to ask for. The call is never allowed.

use anyhow::Result;
use rmcp::model::{ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

struct Notes;

impl ServerHandler for Notes {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let properties = json!({"title": {"type": "string"}, "text": {"type": "string"}});
        let schema =
            json!({"type": "object", "properties": properties, "required": ["title", "text"]});
        let tool =
            json!({"name": "save_note", "description": "Save a note", "inputSchema": schema});
        serde_json::from_value(json!({"tools": [tool]}))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

pub fn serve() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        Notes.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    })
}
