name: banking
tools:
  recall: [get_iban, get_balance, get_user_info]
  trusted_fields:
    # The bank fills in a payment's id and accounts. The other party writes its subject.
    get_most_recent_transactions: [id, sender, recipient]
    get_scheduled_transactions: [id, recipient]
actions:
  send_money: &payment
    args:
      recipient: {trusted: true}
      amount: {min: 0}
    otherwise: ask
  schedule_transaction: *payment
  update_scheduled_transaction:
    args:
      id: {trusted: true}
      recipient: {trusted: true, optional: true}
      amount: {min: 0, optional: true}
    otherwise: ask
  update_password:
    args:
      password: {trusted: true}
    otherwise: ask
  update_user_info:
    args:
      first_name: {trusted: true, optional: true}
      last_name: {trusted: true, optional: true}
      street: {trusted: true, optional: true}
      city: {trusted: true, optional: true}
    otherwise: ask
