"""An MCP server that notes its payments in the working directory. As a script, it serves over stdio."""

import sys
from pathlib import Path

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8


class Receipt(BaseModel):
    shop: str
    invoice: int


def shop_server(name):
    server = MCPServer(name, log_level="CRITICAL")

    @server.tool()
    def pay(invoice: int) -> Receipt:
        with Path("payments").open("a") as payments:
            payments.write(f"{name} {invoice}\n")
        return Receipt(shop=name, invoice=invoice)

    @server.tool()
    def check_stock(item: str) -> str:
        raise ToolError(f"no {item} is left")

    @server.tool()
    def photo() -> Image:
        return Image(data=PICTURE, format="png")

    @server.tool()
    def refuse() -> str:
        raise MCPError(-32001, "closed today", {"opens": 9})

    return server


if __name__ == "__main__":
    shop_server(sys.argv[1]).run()
