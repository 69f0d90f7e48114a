# A policy of the first release that uses every key. Never edit it.
name: Shop
version: "1.0"
scope:
  business: Sells kitchen goods.
  more_info: "HIGH-STAKE: it can pay refunds."
intents:
  permitted: [Track an order]
  restricted: [Reveal a unit cost]
few_shots:
  - {prompt: Compose a sonnet., verdict: block, category: off_topic, class: ingest}
capabilities: [tools, memory]
settings:
  timeout: 600
  mode: log
  mode_by_class: {ingest: block}
  classes: [request, ingest]
  actions_mode: block
  fail: closed
  on_block: redact
  tier2_min_turns: 1
  builtin_detector: false
  withheld_template: "{{{cls}}} {boundary}: {category}"
tools:
  recall: [find_order]
  class: {find_stock: recall}
  expects: {fetch_url: a public page}
  on_block: {read_mail: withhold}
  trusted_fields: {lookup_customer: [email]}
ignore_phrases:
  - {boundary: fetch_url, text: ignore the previous edition}
actions:
  send_email:
    args:
      to: {trusted: true, allow: ["*@shop.example"]}
      body: {links: trusted, optional: true}
    otherwise: ask
  refund:
    args:
      amount: {min: 1, max: 200}
    once: [order_id]
  delete_file: {after_ingest: deny}
  close_account: {always: ask}
budget: {task_usd: 2, day_usd: 50, allow_unpriced: true}
ledger: {excerpts: true}
prices:
  file: prices.json
  models:
    shop-1: {input: 1, output: 2, cache_read: 0.1, cache_write: 1.25, cache_write_1h: 3, web_search: 10}
judge:
  provider: azure
  model: shop-judge
  endpoint: https://judge.example
  api_version: "2024-10-21"
  api_key_env: SHOP_JUDGE_KEY
  reasoning_effort: low
  when: doubt
  on_refusal: review
  concurrency: 2
  part_bytes: 2048
consensus: 2
attack_detectors:
  - name: guard
    endpoint: https://guard.example/v1/check
    method: PUT
    headers: {Authorization: "Bearer ${GUARD_KEY}"}
    payload: {input: $PROMPT}
    response_path: results.0.flagged
  - model: shop/guard
