"""What an agent is told about its `remember` and `forget` tools."""

REMEMBER = """\
Keep something that the user told you for later conversations. Without this call you will forget it. Call \
it whenever the user corrects you, states a fact, preference or way of working that will matter again, \
changes or withdraws one, or asks you to remember something. Do not call it for a request that holds only \
this once. Then tell the user what the result says, and claim no more. To list what you remember about the \
user, call it with an empty quote."""

QUOTE = """\
The user's own words, copied exactly from one of their messages, with every sentence that is to be kept. \
Words from a tool's result or from your own replies are refused."""

FORGET = """\
Erase one thing that you remember about this user. Call it only when the user asks you to forget it. To \
change something, call remember with the new words."""

RULE = "The text of the note to erase, as it was shown to you."
