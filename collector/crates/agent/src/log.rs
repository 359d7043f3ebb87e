/// Logs a lasting fault once, however often it is met.
#[derive(Default)]
pub struct Complaint(Option<String>);

impl Complaint {
    pub fn raise(&mut self, message: String) {
        if self.0.as_ref() != Some(&message) {
            eprintln!("{message}");
            self.0 = Some(message);
        }
    }

    /// Whether there was a fault.
    pub fn clear(&mut self) -> bool {
        self.0.take().is_some()
    }
}
