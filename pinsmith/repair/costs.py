"""The order in which `fix` tries things. The task with the lowest cost goes first.

Costs add up. A candidate for a second failure costs what the way to that failure did, plus its own cost.
So the gaps between the numbers matter, and not only their order. They are judgements, not measurements.

"Of its time" means the release that was newest on the day that the package which uses it came out.
"""

# What a candidate costs.
KNOWN_FIX = 0.0  # a rule or the gate names this very failure
KNOWN_FIX_WITH_VARIABLE = 0.1  # a variable has to stay set for ever, so a package goes first
ADD_MISSING = 1.0  # adding a package moves nothing that works
STATED_VERSION = 1.1  # the error says which version it wants
SUGGESTED_VERSION = 1.15  # the requirer states a range elsewhere, as for one of its extras
PROVIDER_THAT_FITS = 1.2  # a look shows that this release has what was missing
NEWER_REQUIRER_THAT_FITS = 1.3  # a look shows that it has caught up
BEFORE_NEWEST = 1.4  # a look shows that the newest release brought the failing code
OTHER_THAT_FITS = 1.6  # a look at a package that blame does not name
OLDER_REQUIRER_THAT_FITS = 1.8  # it does not ask yet, but it may lack more than that
PROVIDER_OF_ITS_TIME = 2.0  # the requirer's authors most likely tested with that release
OTHER_PROVIDER_OF_ITS_TIME = 3.0  # the same, for blame's second choices
ANY_PROVIDER_FOR_USER = 3.0  # no package asked, so there is no date to go by
NEWER_REQUIRER = 4.0  # it may have caught up with the provider
OLDER_REQUIRER_AS_ONLY_WAY = 4.5  # the provider cannot move (torch, Python), and nothing can be added
CALLEE_OF_ITS_TIME = 5.0  # the mismatch may be at another call in the traceback
ANY_PROVIDER = 6.0  # the date did not help, so try both directions
DEPENDENCY_OF_ITS_TIME = 7.0  # only an import or a requirement of the requirer points at it
PROVIDER_OF_OUTER_CALLERS_TIME = 8.0  # the requirer may only be passing on what its caller wants
REMOVE_OPTIONAL = 9.0  # nothing requires it, but the user may want it
OLDER_REQUIRER = 11.0  # it loses features, where moving the provider is possible
NEWER_OUTER_CALLER = 12.0  # it is far from the error
OUTER_DEPENDENCY_OF_ITS_TIME = 13.0  # further still: not even in the traceback
AGAINST_THE_WAY = 0.5  # added to a look in the direction that blame thinks wrong

# Two marks on that scale.
LAST_STRONG_CLUE = NEWER_REQUIRER  # up to here, the error itself points at the package
FIRST_MERE_SUSPECT = DEPENDENCY_OF_ITS_TIME

# What is added when a change leads to another failure, and the search goes on from there.
AFTER_PROGRESS = -1.0  # the first fault is gone, so finish this path before trying others
AFTER_DOUBTFUL_MOVE = 2.5  # the moved package is blamed again, so the move may be the new fault
AFTER_OPTIONAL_ADD = FIRST_MERE_SUSPECT  # the requirer should work without it, so try real suspects first

# What is added once a lead's plan is known, so that the smaller of two leads is tried first.
PER_FURTHER_MOVED = 0.25
PER_ADDED = 0.03
FOR_LARGE_LEAD = 2.5  # after the strong guesses, which may find a small change
FOR_UNSEEN_LEAD = 1.0  # only its date speaks for it

# What is added when a task goes back into the queue.
DELAY_SAME_SERIES = 1.5  # suspects that have had a breaking release since go first
DELAY_WEAK_GUESS = 3.0  # it gave another failure, and a far guess can break anything
DELAY_OUT_OF_BOUNDS = 6.0  # the packages that limit it would have to move too
DELAY_LOOKS_THE_SAME = 6.0  # its source shows no change that matters, but source does not show all
DELAY_LARGE_GUESS = 8.0  # it moves many packages, and nothing shows that it helps
DELAY_HEAVY_ADD = 20.0  # it brings or moves many packages: after every other candidate
