// Package browsertest tests the chat example in headless Chromium and Firefox, against the real server binary.
// It is a module of its own so that the browser driver stays out of the library's dependencies.
package browsertest
