// Package shed lightens an idle program. It unmaps the pages of its own file: package initialisers touch
// about half of that, and the pages that are needed again come back from the page cache.
package shed
