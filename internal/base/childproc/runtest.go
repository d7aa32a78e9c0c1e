package childproc

import (
	"context"
	"errors"
	"regexp"
	"strings"
)

// testTimeout is under go test's default, so that a child that hangs shows its goroutines before its parent gives up.
const testTimeout = "9m"

// RunTest runs one test of the calling test binary again in a child, in which [Orders] returns the orders. It waits for
// the child, and returns all of its output. It fails unless the test has passed there.
func RunTest(ctx context.Context, name, variable string, orders any) (output string, _ error) {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
	cmd, err := command(ctx, variable, orders, "-test.run="+pattern, "-test.v", "-test.timeout="+testTimeout)
	if err != nil {
		return "", err
	}
	text, err := cmd.CombinedOutput()
	output = string(text)
	if err == nil && !strings.Contains(output, "--- PASS: "+name+" ") {
		err = errors.New("the child did not run the test to its end")
	}
	return output, err
}
