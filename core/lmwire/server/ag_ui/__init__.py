"""AG-UI, which CopilotKit and other chat pages read. It stands on the kit alone."""

from lmwire import kit

DIALECT = kit.Dialect(
    "ag_ui",
    writer="lmwire.server.ag_ui.write_answer:AgUiFormat",
    request_reader="lmwire.server.ag_ui.read_request:AgUiRequestReader",
)
