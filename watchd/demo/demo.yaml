version: 1
listen: 127.0.0.1:PORT
defaults: {window: 4s, workdir: .}
tasks:
  publish:
    mode: recover
    outcome: [{file: article.md, contains: "# "}]
    recovery:
      false_success: {nudge: "Not done yet: {missing}"}
