package main

func Example() {
	main()
	// Output:
	// The newest page:
	//   #3 12:03 One o'clock?
	//   #4 12:04 See you there.
	// The page before it:
	//   #1 12:01 Yes, where?
	//   #2 12:02 The noodle place.
	// The first at or after 12:01:30:
	//   #2 12:02 The noodle place.
	// With the key m-0:
	//   #0 12:00 Lunch?
}
