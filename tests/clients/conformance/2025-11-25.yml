# Scenarios that fail by design: a guest can ask for neither sampling nor elicitation.
server:
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
