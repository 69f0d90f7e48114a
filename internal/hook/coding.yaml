# The policy for coding agents. To change it, edit this copy and run:
#   tollhouse attach AGENT --policy THIS_FILE
# Tools go by Claude Code's names, whichever agent calls them.
name: Coding agent

review:
  keep: 7d # what is stopped is kept, encrypted, so that "tollhouse review" can release it

actions:
  Bash:
    args:
      command:
        risks:
          as: command
          always: [tamper] # changing Tollhouse's policy, ledger or hook settings
          after_ingest: # once outside text has been read
            - download # running what was just downloaded
            - install # installing from a URL or a repository that you did not name
            - send # sending files or the environment to a host
            - credentials # reading ~/.ssh, ~/.aws and the like
            - write # writing outside the project, or to start-up files, git hooks or an agent's settings
            - git # force pushes, hard resets and the like
            - hidden # running what cannot be known beforehand
    otherwise: ask

  Write: &write
    args:
      file_path:
        risks: {as: write, always: [tamper], after_ingest: [write]}
    otherwise: ask
  Edit: *write

  Read: &read
    args:
      file_path:
        risks: {as: read, always: [tamper], after_ingest: [credentials]}
        optional: true
    otherwise: ask
  Grep: *read

  # Its commands cannot be parsed.
  PowerShell: {after_ingest: ask}
