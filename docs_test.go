package braid_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestCodeInTheMessagingPageIsThatOfTheExamples(t *testing.T) {
	indent := regexp.MustCompile(`(?m)^\t+|\r`)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return indent.ReplaceAllString(string(text), "")
	}
	examples := read("example_chat_test.go") + read("example_messaging_test.go")
	blocks := regexp.MustCompile("(?s)```go(\n.*?\n)```").FindAllStringSubmatch(read("docs/messaging.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no Go blocks")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, block[1]) {
			t.Errorf("this block is in no example:%s", block[1])
		}
	}
}
