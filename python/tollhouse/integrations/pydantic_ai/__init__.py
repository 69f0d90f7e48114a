"""The firewall as a Pydantic AI capability.

agent = Agent(model, tools=tools, capabilities=[firewall.adapt_to("pydantic_ai")])
"""

from ._capability import RequestRejected, TollhouseCapability

HumanboundFirewallCapability = TollhouseCapability

__all__ = ["HumanboundFirewallCapability", "RequestRejected", "TollhouseCapability"]
