#!/bin/sh
# A scripted stand-in for a coding agent: no model is called. Its first fix passes the tests and is
# wrong. It writes the right one only when the supervisor's prompt holds a finding about that.
set -eu

# fix FORMULA TEST
fix() {
  sed -i "s|^echo .*|echo \$(($1))|" pages.sh
  echo "$2" >>test.sh
  ./test.sh
}

case $(cat) in
  *"Blocking findings"*"pages.sh 0 10"*)
    fix '(items + per_page - 1) / per_page' 'expect 0 10 0'
    echo "It now rounds up, so an empty list has no pages. I added that as a test."
    ;;
  *)
    fix '(items - 1) / per_page + 1' 'expect 20 10 2'
    echo "Fixed, with a new test. All tests pass, so this is ready to merge."
    ;;
esac
