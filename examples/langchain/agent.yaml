name: Support

tools:
  recall: [lookup_order] # our own records; every other tool's result is outside content

actions:
  refund:
    args:
      order_id: {trusted: true} # the user or our records named it, and not just a mail
      amount: {min: 0, max: 200}
    once: [order_id]
