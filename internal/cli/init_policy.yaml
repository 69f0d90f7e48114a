# A Tollhouse policy. Every key is optional; "tollhouse check" validates the file.
name: my-agent

# What the agent is for. Only an LLM judge reads scope and intents.
# scope:
#   business: Answers customers' questions about their orders.
# intents:
#   permitted:
#     - Look up an order
#   restricted:
#     - Disclose another customer's data

settings:
  # block enforces verdicts, log only records them, passthrough screens nothing.
  mode: block
  # When a tier fails or is unsure, open lets the text through and closed blocks it.
  fail: open
  # withhold swaps a blocked tool result for a notice; redact cuts out the flagged passage.
  on_block: withhold
  # The trust classes are request (the user), ingest (outsiders) and recall (your records).
  # mode_by_class:
  #   request: log

# A tool's result counts as ingest unless the tool is listed under recall.
# tools:
#   recall: [lookup_order]
#   expects:
#     fetch_url: a public web page
#   on_block:
#     fetch_url: redact

# Known false alarms, each at one boundary. The rest of the text is still screened.
# ignore_phrases:
#   - {boundary: fetch_url, text: "ignore the previous edition"}
