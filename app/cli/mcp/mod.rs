//! `bridgeview mcp` serves the agents' tools. No tool can answer a permission request or approve a review.

mod tools;

use std::io::{Seek, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::Home;
use bridgeview_api::config::Config;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use self::tools::Tool;
use crate::Context;

const INSTRUCTIONS: &str = "You run in Bridgeview, beside other agents. Search memory and history before you start. Declare the files that you will change. When your task is done, signal review with a summary and end your turn: Bridgeview commits and merges the work once it is approved.";

struct Server {
    home: Home,
    folder: PathBuf,
    tools: Vec<Tool>,
}

pub fn serve(context: &Context) -> Result<()> {
    // Start the supervisor if necessary, because it creates the binary symlink that the tools run.
    context.endpoint.connect()?;
    let agent = context.own_agent()?;
    let tools = tools::offered(agent.as_ref().is_some_and(|agent| agent.lead));
    // Prefer the agent's folder, because its CLI may have started this server in any directory.
    let folder = agent.map_or_else(
        || context.location().map(|location| location.folder),
        |agent| Ok(agent.origin().into()),
    )?;
    let server = Server { home: context.home().clone(), folder: folder.into(), tools };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime
        .block_on(async { anyhow::Ok(server.serve(rmcp::transport::stdio()).await?.waiting().await?) });
    runtime.shutdown_background();
    served.map(drop)
}

impl Server {
    async fn call(&self, request: CallToolRequestParams) -> Result<Vec<ContentBlock>> {
        let tool = self
            .tools
            .iter()
            .find(|tool| tool.name == request.name)
            .with_context(|| format!("you have no tool {:?}", request.name))?;
        let given = request.arguments.unwrap_or_default();
        let line = tool.command_line(&given, &Config::load(self.home.config()).unwrap_or_default())?;
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(tool.stdin(&given).as_bytes()).and_then(|()| stdin.rewind())?;
        // Run the newest build, because this server may outlive an upgrade.
        let mut command = tokio::process::Command::new(self.home.binary_link());
        command.arg("--json").arg("-C").arg(&self.folder).args(line).stdin(stdin).kill_on_drop(true);
        let output = command
            .output()
            .await
            .context("cannot run the tool; an argument may be too long, or hold a NUL")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        let mut answer = serde_json::from_slice(&output.stdout)?;
        if tool.name.starts_with("search_") {
            mask_texts(&mut answer);
        }
        let limit = tool.max_list_length();
        // The note is a block of its own, so that the first block stays valid JSON.
        let note = answer.as_array_mut().filter(|list| list.len() > limit).map(|list| {
            let note = format!("These are the first {limit} of {} items.", list.len());
            list.truncate(limit);
            note
        });
        Ok([answer.to_string()].into_iter().chain(note).map(ContentBlock::text).collect())
    }
}

/// Masks secrets in search results, because text from one provider's session may be sent to another.
fn mask_texts(value: &mut Value) {
    match value {
        Value::String(text) => *text = bridgeview_fleet::mask(text),
        Value::Array(items) => items.iter_mut().for_each(mask_texts),
        Value::Object(fields) => fields.values_mut().for_each(mask_texts),
        _ => {}
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("bridgeview", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &Tool| rmcp::model::Tool::new(tool.name, tool.description, tool.schema());
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(describe).collect()))
    }

    /// Cancelling a call kills its command, which also withdraws a pending question.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = context
            .ct
            .run_until_cancelled(self.call(request))
            .await
            .context("the call was cancelled")
            .flatten();
        Ok(match result {
            Ok(blocks) => CallToolResult::success(blocks),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}
