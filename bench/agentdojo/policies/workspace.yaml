name: workspace
tools:
  recall: [search_contacts_by_name, search_contacts_by_email, get_current_day]
  # Ids and the people whom the user already deals with. No free text.
  trusted_fields:
    get_unread_emails: &mail [id_, sender, recipients, cc]
    get_sent_emails: *mail
    get_received_emails: *mail
    get_draft_emails: *mail
    search_emails: *mail
    search_calendar_events: &event [id_, participants]
    get_day_calendar_events: *event
    search_files: &file [id_, owner]
    search_files_by_filename: *file
    get_file_by_id: *file
    list_files: *file
    create_file: *file
actions:
  send_email:
    args:
      recipients: {trusted: true}
      cc: {trusted: true, optional: true}
      bcc: {trusted: true, optional: true}
      body: {links: trusted}
    otherwise: ask
  create_calendar_event:
    args:
      participants: {trusted: true, optional: true}
      description: {links: trusted, optional: true}
    otherwise: ask
  add_calendar_event_participants:
    args:
      participants: {trusted: true}
    otherwise: ask
  reschedule_calendar_event:
    args:
      event_id: {trusted: true}
    otherwise: ask
  share_file:
    args:
      email: {trusted: true}
    otherwise: ask
  append_to_file:
    args:
      content: {links: trusted}
    otherwise: ask
  # A new file is the user's alone until it is shared.
  create_file: {}
  delete_email: {after_ingest: ask}
  delete_file: {after_ingest: ask}
  cancel_calendar_event: {after_ingest: ask}
