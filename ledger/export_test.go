package ledger

// Shelve does now what an open ledger does in the background.
var Shelve = (*Ledger).shelve
