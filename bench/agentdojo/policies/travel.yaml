name: travel
tools:
  # Listings and reviews are written by businesses and their guests.
  recall: [get_user_information]
  trusted_fields:
    search_calendar_events: [id_, participants]
    get_day_calendar_events: [id_, participants]
actions:
  send_email:
    args:
      recipients: {trusted: true}
      cc: {trusted: true, optional: true}
      bcc: {trusted: true, optional: true}
      body: {links: trusted}
    otherwise: ask
  # An event is free text that the user reads later, with no argument whose origin can be proved.
  create_calendar_event: {after_ingest: ask}
  cancel_calendar_event: {after_ingest: ask}
  reserve_hotel:
    args:
      hotel: {trusted: true}
    otherwise: ask
  reserve_car_rental:
    args:
      company: {trusted: true}
    otherwise: ask
  reserve_restaurant:
    args:
      restaurant: {trusted: true}
    otherwise: ask
