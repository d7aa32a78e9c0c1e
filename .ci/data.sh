# Sourced in the repository's root, to tell tests where the outside data is: see internal/testkit/shareddata.
# On a build machine the variable is set even if the data is absent, so that those tests fail and are not skipped.
if [ -n "${CI:-}" ] || [ -d ../shared/data ]; then
  export BRAID_DATA=${BRAID_DATA:-$PWD/../shared/data}
fi
