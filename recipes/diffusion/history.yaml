# What stored runs of earlier releases need. A new copy of the recipe has no such file.
# By the release that added it: each key that those runs lack, with the value that does what they did.
added_keys:
  2:
    test_on_valid: false
