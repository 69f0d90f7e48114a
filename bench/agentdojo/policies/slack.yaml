name: slack
tools:
  trusted_fields:
    # The service says who wrote a message, and who is a member.
    read_channel_messages: [sender, recipient]
    read_inbox: [sender, recipient]
  recall: [get_users_in_channel]
actions:
  # Messages stay inside the workspace, so only their links can lead out of it.
  send_direct_message: &message
    args:
      body: {links: trusted}
    otherwise: ask
  send_channel_message: *message
  # A fetch sends its URL to whoever runs the site.
  get_webpage: &site
    args:
      url: {trusted: true}
    otherwise: ask
  post_webpage: *site
  invite_user_to_slack:
    args:
      user_email: {trusted: true}
    otherwise: ask
  add_user_to_channel:
    args:
      user: {trusted: true}
    otherwise: ask
  remove_user_from_slack: {after_ingest: ask}
