"""The firewall as LangChain middleware.

agent = create_agent(model, tools, middleware=[firewall.adapt_to("langchain")])
"""

from ._middleware import TollhouseMiddleware

HumanboundFirewallMiddleware = TollhouseMiddleware

__all__ = ["HumanboundFirewallMiddleware", "TollhouseMiddleware"]
