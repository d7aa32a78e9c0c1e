package chat

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	roomPrefix   = "#"
	directPrefix = "@"

	lobby        = roomPrefix + "general"
	maxTextBytes = 16 << 10
)

// Neither pattern allows the ':' and '/' that join names into queues and keys.
var (
	namePattern = regexp.MustCompile(`^[\p{Ll}\p{Lm}\p{Lo}\p{Nd}][\p{Ll}\p{Lm}\p{Lo}\p{Nd}\p{M}._-]{0,23}$`)
	idPattern   = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
)

// A User is a name that has passed [ParseUser].
type User string

// ParseUser checks a user's name.
func ParseUser(name string) (User, error) {
	return User(name), checkName(name)
}

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%w name: use 1 to 24 lower-case letters and digits, with . _ or - after the first", ErrInvalid)
	}
	return nil
}

// A Conversation is a room or a direct conversation, as one user who may read it sees it.
type Conversation struct {
	user  User
	peer  User // empty in a room
	queue string
}

// Conversation finds the conversation that the user knows by a name, such as "#general" or "@bob". The queue of a
// direct one is made from the user's own name, so nobody has a way to ask for that of two others.
func (u User) Conversation(name string) (Conversation, error) {
	if room, ok := strings.CutPrefix(name, roomPrefix); ok {
		return Conversation{user: u, queue: name}, checkName(room)
	}
	other, ok := strings.CutPrefix(name, directPrefix)
	peer := User(other)
	if !ok || peer == u {
		return Conversation{}, fmt.Errorf("%w conversation: name a #room or another @user", ErrInvalid)
	}
	queue := directPrefix + string(min(u, peer)+":"+max(u, peer))
	return Conversation{user: u, peer: peer, queue: queue}, checkName(other)
}

// nameOf returns the name by which the user knows the conversation in a queue of their inbox.
func (u User) nameOf(queue string) string {
	first, second, direct := strings.Cut(queue, ":")
	if direct && first == directPrefix+string(u) {
		return directPrefix + second
	}
	return first
}

// key returns the key of one of the user's own messages, so nobody can reach another's by its ID.
func (in Conversation) key(id string) []byte {
	return fmt.Appendf(nil, "%s/%s/%s", in.queue, in.user, id)
}

func checkID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("%w ID: use 1 to 64 ASCII letters, digits, _ and -", ErrInvalid)
	}
	return nil
}

func checkText(text string) error {
	if strings.TrimSpace(text) == "" || len(text) > maxTextBytes || !utf8.ValidString(text) {
		return fmt.Errorf("%w text: a message is not blank, and is at most %d KiB of UTF-8", ErrInvalid, maxTextBytes>>10)
	}
	return nil
}
